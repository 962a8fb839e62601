// A model's settings, as the page names them.

export const SETTING_NAMES = {
  task: "Task",
  metric: "Distance",
  k: "Neighbors, k",
  p: "Distance order, p",
  weights: "Vote weights",
  scaler: "Scaler",
  class_weights: "Class weights",
  projection: "Projection",
  threshold: "Threshold",
};

export const weightOf = ({ feature_weights: weights }, name) =>
  Object.hasOwn(weights ?? {}, name) ? weights[name] : 1;

export function isInEffect(model, name) {
  if (name === "p") return model.metric === "minkowski" && !model.text.length;
  if (name === "scaler" || name === "projection")
    return model.metric !== "learned" && model.features.some(({ scale }) => scale !== undefined);
  return Boolean(model.classes) || !["class_weights", "threshold"].includes(name);
}
