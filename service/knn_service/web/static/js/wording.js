// The service's sentences name fields and routes. Here they are given the names of the page's own controls.

const USES = { numeric: "Number", categorical: "Category", text: "Text", metadata: "Keep", ignore: "Ignore" };
const USE = Object.keys(USES).join("|");

const PHRASES = [
  [/add one, or name all its columns in feature_names/, "type its “Column names”"],
  [/feature_names has/, "“Column names” has"],
  [/, or send the lines after @data .* in feature_names/, ""],
  [/, or put those records under "rows" in a JSON body/, ""],
  [/send its Content-Type, or |, or correct its Content-Type/, ""],
  [/choose another id, or replace it with PUT/, "choose another “Model name”"],
  [/read it again and resend the change/, "reload the page to see what has changed"],
  [/; GET \/models lists those that exist|; PATCH \{\} says why/, ""],
  [/; send the header 'Authorization: Bearer KEY'/, "; reload the page to enter one"],
  [/set task to classification or regression/, "choose the “Task”"],
  [/give labels, or name a label_column among .*/, "choose the “Column to predict”."],
  [/list it under missing/, "add it to the “Missing markers”"],
  [new RegExp(`list (it|them|'[^']*') under (${USE})(?: or (${USE}))?`), useAs],
  [new RegExp(`which is listed under (${USE})`), (_, use) => `which is used as “${USES[use]}”`],
  [/set decimal/, "choose the “Decimal mark”"],
  [/set encoding/, "type its “Encoding”"],
  [/Set day_first to true or false/, "Choose the “Order of dates”"],
  [/fit the model with day_first/, "fit the model with an “Order of dates”"],
  [/name it in sheet/, "choose the “Sheet”"],
  [/give their counts as weight_column/, "use a column of their counts as “Row weight”"],
  [/give it as time_column to evaluate and tune, or they/, "choose it as the “Time order”, or the page"],
  [/give it as group_column to evaluate and tune, or they/, "choose it as the “Groups”, or the page"],
  [/Run tune to learn feature_weights, or set projection .*/, "Press Tune to learn which features matter."],
  [/Try projection \{.*/, "Tune tries measuring only those."],
  [/Set metric to "learned" to weigh/, "Tune tries the learned distance, which weighs"],
  [/Run tune to see whether another k or feature_weights/, "Press Tune to see whether other settings"],
  [/the objective "balanced_accuracy" or "f1"/, "the “Objective” Balanced accuracy or F1"],
  [/set a threshold for it/, "pick a threshold on its curve"],
  [/set class_weights to "balanced"/, "set “Class weights” to balanced, under Explore"],
  [/set weights to "distance"/, "set “Vote weights” to distance, under Explore"],
  [/Set scaler to "standard"/, "Set “Scaler” to standard, under Explore"],
  [/; list its values/, "; use “is” or “is not”"],
  [/; see per_class/, ""],
];

const OWN_CHOICE = /^Column '.*' is listed under (metadata|ignore)\b|^The file was read as [^;]*$/;

function useAs(_, column, first, second) {
  return `fit with ${column} as “${USES[first]}”${second ? ` or “${USES[second]}”` : ""}`;
}

export const reworded = (sentence) => PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), sentence);

/** Without the notices that only repeat what the user chose. */
export const surprises = (notices = []) => notices.filter(({ msg }) => !OWN_CHOICE.test(msg));
