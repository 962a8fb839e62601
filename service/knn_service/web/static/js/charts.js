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
  signal.addEventListener("abort", () => chart.destroy());
  return chart;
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
