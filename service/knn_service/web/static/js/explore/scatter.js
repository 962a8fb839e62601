// The plot: the sampled rows, the query joined to its neighbors, and the decision regions behind them.

import { color, createChart, scale } from "../charts.js";
import { h } from "../dom.js";
import { cell, shorten } from "../format.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const DESCRIPTION = "Scatter plot of the rows. Arrow keys move your row; its neighbors are in the table below.";

/** `show({plane, query, neighbors, regions})` draws what it is given and keeps the rest. `onMove` gets new values. */
export function createScatter({ sample, palette, signal, memory, onMove }) {
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": DESCRIPTION, onkeydown });
  const scene = { neighbors: [] };
  let chart;

  function onkeydown(event) {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const { plane } = scene;
    const { query } = memory;
    const { x, y } = plane.locate(query);
    const [right, up] = ARROWS[event.key];
    onMove(plane.moved(query, x + right * plane.x.step, y + up * plane.y.step));
  }

  function onClick({ x, y }, [hit]) {
    const row = hit && chart.data.datasets[hit.datasetIndex].data[hit.index].row;
    const { scales } = chart;
    onMove(row?.values ?? scene.plane.moved(memory.query, scales.x.getValueForPixel(x), scales.y.getValueForPixel(y)));
  }

  function configure() {
    const datasets = [queryMarker(scene), neighborMarkers(scene, palette), rowMarkers(sample, scene, palette)];
    const tooltip = { filter: (item) => item.raw.row, callbacks: { label: ({ raw }) => caption(raw.row, palette) } };
    const interaction = { mode: "nearest", intersect: true };
    return { data: { datasets }, options: { scales: scalesOf(scene), interaction, onClick, plugins: { tooltip } } };
  }

  function show(changes) {
    Object.assign(scene, changes);
    const plugins = [
      { id: "scene", beforeDraw: (each) => drawRegions(each, scene, palette), beforeDatasetDraw: drawLinks },
    ];
    if (chart) chart.redraw();
    else chart = createChart(canvas, { type: "scatter", plugins, signal }, configure);
  }

  return { element: h("div.plot", canvas), show };
}

const caption = (row, palette) => `${shorten(palette.text(row.label), 40)} (row ${shorten(cell(row.id))})`;

function scalesOf({ plane, query }) {
  const { x, y } = plane.bounds(query);
  const along = (axis, bounds) => scale(shorten(axis.title, 48), { ...bounds, ...axis.scaleOptions });
  return { x: along(plane.x, x), y: along(plane.y, y) };
}

function markers(rows, plane, palette, radius) {
  const looks = rows.map((row) => palette.look(row.label));
  return {
    data: rows.map((row) => ({ ...plane.locate(row.values, row.id), row })),
    pointRadius: looks.map(({ shape }) => radius * shape.size),
    pointHoverRadius: looks.map(({ shape }) => (radius + 2) * shape.size),
    pointStyle: looks.map(({ shape }) => shape.style),
    pointRotation: looks.map(({ shape }) => shape.rotation),
    pointBackgroundColor: looks.map((look) => color(look.color)),
  };
}

function rowMarkers(sample, { plane }, palette) {
  const radius = sample.length > 600 ? 3 : 3.8;
  const outline = { pointBorderColor: color("--card"), pointBorderWidth: 0.7 };
  return { ...markers(sample, plane, palette, radius), ...outline, pointHitRadius: 0 };
}

function neighborMarkers({ plane, neighbors }, palette) {
  const outline = { pointBorderColor: color("--ink"), pointBorderWidth: 1.6 };
  return { ...markers(neighbors, plane, palette, 5.5), ...outline };
}

function queryMarker({ plane, query }) {
  const outline = { pointBorderColor: color("--ink"), pointBorderWidth: 4, pointHoverBorderWidth: 4 };
  return {
    data: [plane.locate(query)],
    ...outline,
    pointBackgroundColor: color("--card"),
    pointRadius: 7,
    pointHoverRadius: 7,
  };
}

/** The lines go over the sampled rows and under the neighbors, which are dataset 1. */
function drawLinks(chart, { index, meta }) {
  if (index !== 1) return;
  const { ctx } = chart;
  const [query] = chart.getDatasetMeta(0).data;
  ctx.save();
  Object.assign(ctx, { strokeStyle: color("--ink"), lineWidth: 1.3, globalAlpha: meta.data.length > 20 ? 0.35 : 0.75 });
  ctx.beginPath();
  for (const neighbor of meta.data) {
    ctx.moveTo(query.x, query.y);
    ctx.lineTo(neighbor.x, neighbor.y);
  }
  ctx.stroke();
  ctx.restore();
}

function drawRegions({ ctx, scales }, { regions }, palette) {
  if (!regions) return;
  const [left, right] = [regions.x.min, regions.x.max].map((x) => scales.x.getPixelForValue(x));
  const [top, bottom] = [regions.y.max, regions.y.min].map((y) => scales.y.getPixelForValue(y));
  ctx.save();
  Object.assign(ctx, {
    globalAlpha: palette.strength * color("--region-opacity"),
    imageSmoothingEnabled: regions.smooth,
  });
  ctx.drawImage(pictureOf(regions, palette), left, top, right - left, bottom - top);
  ctx.restore();
}

const pictures = new WeakMap();

/** One pixel for each prediction. It is kept, because the chart draws again whenever the pointer moves. */
function pictureOf(regions, palette) {
  const theme = color("--card");
  if (pictures.get(regions)?.theme !== theme) {
    const context = new OffscreenCanvas(regions.width, regions.height).getContext("2d");
    regions.labels.forEach((label, place) => {
      context.fillStyle = color(palette.look(label).color);
      context.fillRect(place % regions.width, Math.floor(place / regions.width), 1, 1);
    });
    pictures.set(regions, { theme, canvas: context.canvas });
  }
  return pictures.get(regions).canvas;
}
