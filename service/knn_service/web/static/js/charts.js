// Chart.js, in the page's colors and for as long as a view lasts.

const { Chart } = globalThis;
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const colors = new Map();

/** The present value of a CSS variable, since a canvas cannot refer to one. */
export function color(name) {
  if (!colors.has(name)) colors.set(name, getComputedStyle(document.documentElement).getPropertyValue(name));
  return colors.get(name);
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.display = false;
Chart.defaults.plugins.tooltip.displayColors = false;
darkMode.addEventListener("change", () => colors.clear());

/** `configure()` gives `data` and `options`. It is called again by `.redraw()` and when the colors change. */
export function createChart(canvas, { type, plugins, signal }, configure) {
  const chart = new Chart(canvas, { type, plugins, ...configure() });
  chart.redraw = () => Object.assign(chart, configure()).update();
  darkMode.addEventListener("change", chart.redraw, { signal });
  signal.addEventListener("abort", () => destroyOnceGone(chart));
  return chart;
}

/** A view stays on screen, and in use, until the next one has arrived. */
function destroyOnceGone(chart) {
  if (chart.canvas.isConnected) setTimeout(destroyOnceGone, 1000, chart);
  else chart.destroy();
}

export function scale(title, { ticks, ...options } = {}) {
  return {
    type: "linear",
    title: { display: Boolean(title), text: title, color: color("--muted"), font: { weight: 600 } },
    ticks: { color: color("--muted"), maxTicksLimit: 8, maxRotation: 0, includeBounds: false, ...ticks },
    grid: { color: color("--grid") },
    border: { display: false },
    ...options,
  };
}

const MOST_DOTS = 60;

/** A line through `data`, with a ring around the point at `marked`. */
export function markedLine(data, marked) {
  const own = (ring, dot) => data.map((_, place) => (place === marked ? ring : dot));
  return {
    data,
    borderColor: color("--accent"),
    borderWidth: 2,
    clip: false,
    pointRadius: own(6, data.length > MOST_DOTS ? 0 : 2),
    pointBorderWidth: own(3, 1),
    pointBorderColor: own(color("--ink"), color("--accent")),
    pointBackgroundColor: own(color("--card"), color("--accent")),
  };
}
