export const NEW_MODEL = "#/new";

export const addressOf = ({ id }, tab = "explore") => `#/models/${id}/${tab}`;
