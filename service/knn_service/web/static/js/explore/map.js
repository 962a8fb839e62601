// The plot with its choice of axes, its legend, and the regions that it keeps up to date.

import { latestOnly } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { field, select } from "../parts.js";
import { attempt } from "../status.js";
import { componentPlane, featurePlane } from "./planes.js";
import { gridOver } from "./regions.js";
import { createScatter } from "./scatter.js";
import { isNumeric, mostTelling } from "./values.js";

const SETTLE_MS = 120;
const MANY_FEATURES = 30;
const MOST_FOR_COMPONENTS = 1000;
const VIEWS = [
  ["features", "Two features"],
  ["components", "Principal components"],
];

/** `show(neighbors)` draws `memory.query` with these, or with those from before. `onMove` gets the new values. */
export function createMap({ model, memory, read, signal }, { sample, features, palette, predict, onMove }) {
  const scatter = createScatter({ sample, palette, signal, memory, onMove });
  const controls = h("div.controls");
  const caption = h("p.note");
  const status = h("div");
  const nextPlane = latestOnly(signal);
  const nextRegions = latestOnly(signal);
  const axes = (memory.axes ??= firstAxes(mostTelling(model, features, sample)));
  let planeFor = null;
  let neighbors = [];
  let frame = null;
  let gridKey = null;
  let isRefused = false;

  async function choosePlane() {
    const current = nextPlane();
    const { view, x, y } = axes;
    controls.dataset.view = view;
    await attempt(status, async () => {
      const components = view === "components" && (await read("GET", "components", { signal: current }));
      const fixed = components && componentPlane(features, sample, components);
      planeFor = (query) => fixed || featurePlane(features, features[x], features[y], query);
      show();
    });
  }

  function show(found = neighbors) {
    neighbors = found;
    if (!planeFor) return;
    const { query } = memory;
    const plane = planeFor(memory.query);
    const grid = gridOver(model, plane, query, memory.changes);
    scatter.show({ plane, query, neighbors, ...(grid.frame !== frame && { regions: null }) });
    frame = grid.frame;
    caption.textContent = captionOf(model, sample, plane.held(query));
    if (grid.key !== gridKey && !isRefused) attempt(status, () => drawRegions(grid));
  }

  async function drawRegions(grid) {
    const current = nextRegions();
    gridKey = grid.key;
    scatter.element.ariaBusy = "true";
    fill(status);
    await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
    current.throwIfAborted();
    let regions = null;
    try {
      regions = { ...grid, labels: (await predict({ rows: grid.rows() }, { signal: current })).predictions };
    } finally {
      if (!current.aborted) {
        scatter.show({ regions });
        scatter.element.ariaBusy = null;
      }
    }
  }

  /** The regions vary the row, so while that has no answer they would only repeat why. */
  function setRefused(refused) {
    isRefused = refused;
    if (!refused) return;
    nextRegions();
    gridKey = null;
    scatter.element.ariaBusy = null;
    fill(status);
    if (planeFor) scatter.show({ regions: null });
  }

  fill(controls, axisControls(features, axes, choosePlane));
  choosePlane();
  const legend = h("div.legend", palette.legend(), h("span.tag", h("i.mark.own"), "Your row"));
  const card = (trial) =>
    h("section.card.map", { "aria-label": "Plot" }, controls, legend, scatter.element, caption, status, trial);
  return { card, show, setRefused };
}

/** Two features out of dozens say little, and the components of thousands are slow to find. */
function firstAxes(features) {
  const [first, second] = features;
  const nNumeric = features.filter(isNumeric).length;
  const view = nNumeric > MANY_FEATURES && nNumeric <= MOST_FOR_COMPONENTS ? "components" : "features";
  return { view, x: (second ?? first).place, y: second && first.place };
}

function axisControls(features, axes, onChange) {
  const names = features.map(({ name, place }) => [place, name]);
  const selects = {
    x: select(names, axes.x, () => choose("x", "y")),
    y: select(names, axes.y, () => choose("y", "x")),
  };

  // Choosing the feature that is on the other axis swaps the two.
  function choose(axis, other) {
    if (selects[axis].chosen() === axes[other]) selects[other].selectedIndex = axes[other] = axes[axis];
    axes[axis] = selects[axis].chosen();
    onChange();
  }

  const view = select(VIEWS, axes.view, (chosen) => onChange(Object.assign(axes, { view: chosen })));
  return [
    features.filter(isNumeric).length > 1 && field("View", view),
    features.length > 1 && [h("div.axis", field("Across", selects.x)), h("div.axis", field("Up", selects.y))],
  ];
}

function captionOf(model, sample, held) {
  return [
    "Click anywhere, or on a row, to predict there.",
    held ? `The regions hold the rest of your row fixed: ${held}.` : "The regions show the prediction at each place.",
    sample.length < model.n_rows && `Showing a sample of ${count(sample.length)} of ${count(model.n_rows)} rows.`,
  ]
    .filter(Boolean)
    .join(" ");
}
