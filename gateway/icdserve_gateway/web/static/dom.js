// Build elements. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

/** Create an element. Attributes such as `onclick` are listeners; null and false omit an attribute or a child. */
export function createElement(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function createIcon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export const getRadioValue = (groupId) => $(groupId).querySelector(":checked").value;

export function setRadioValue(groupId, value) {
  $(groupId).querySelector(`[value="${value}"]`).checked = true;
}

/** Open `dialog`, and return the value of the button that closes it. */
export function showDialog(dialog) {
  if (!dialog.open) {
    dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
