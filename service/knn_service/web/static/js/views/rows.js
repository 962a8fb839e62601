// The tab on which training rows are found, and put right.

import { addressOf } from "../addresses.js";
import { latestOnly } from "../api.js";
import { afterPress, fill, h } from "../dom.js";
import { withValues } from "../explore/values.js";
import { count, counted } from "../format.js";
import { stringify } from "../json.js";
import { paletteOf } from "../palette.js";
import { button, card, form, note, primaryButton } from "../parts.js";
import { conditionControls, whereOf } from "../rows/conditions.js";
import { editButtons } from "../rows/edits.js";
import { rowTable } from "../rows/table.js";
import { attempt, warnings } from "../status.js";

const PAGE = 25;
const MOST_SHOWN = 1000;

export function rowsTab(page) {
  const { model, memory, read, signal } = page;
  const finding = (memory.finding ??= { conditions: [], limit: PAGE });
  const found = h("div.stack");
  const nextSignal = latestOnly(signal);

  async function find(limit = PAGE, title = "Find rows") {
    const current = nextSignal();
    finding.limit = limit;
    found.ariaBusy = "true";
    await attempt(found, async () => {
      const where = whereOf(finding.conditions);
      const query = { limit, where: where ? stringify(where) : undefined };
      const answer = await read("GET", "rows", { query, signal: current, title });
      await afterPress();
      show(answer);
    });
    if (!current.aborted) found.ariaBusy = null;
  }

  function show({ rows, n_rows, n_matching, next_cursor, ...answer }) {
    const actions = (row) => [explainButton(row), ...editButtons(page, row)];
    const palette = paletteOf(model, rows);
    const more = button("Show more", () => find(Math.min(MOST_SHOWN, 2 * finding.limit)));
    fill(
      found,
      note(
        n_matching === undefined ? `${counted(n_rows, "row")}.` : `${count(n_matching)} of ${counted(n_rows, "row")}.`,
      ),
      warnings(answer.warnings),
      rows.length > 0 && rowTable("Rows", { model, palette }, rows, { actions, portion: MOST_SHOWN }),
      next_cursor && (rows.length < MOST_SHOWN ? more : note("Add a condition to see the others.")),
    );
  }

  function explainButton(row) {
    const explain = () => {
      memory.query = withValues(model, row).values;
      location.hash = addressOf(model);
    };
    return button("Explain", explain, { "aria-label": `Explain row ${row.id}` });
  }

  const { list, add } = conditionControls(model, finding.conditions, find);
  find(finding.limit, null);
  const actions = h("div.actions", button("Add a condition", add), primaryButton("Find"));
  return h("div.stack", card("Find rows", form(find, list, actions)), card("Rows", found));
}
