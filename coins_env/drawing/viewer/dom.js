// Making nodes. Strings only ever become text nodes, so nothing that a player wrote is markup.

const SEATS = [0, 1];
const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS($("room").namespaceURI, tag), attributes, children);
}

function shape(name, x = 0, y = 0, size = 1) {
  return svg("g", { transform: `translate(${x} ${y}) scale(${size})` }, svg("use", { href: `#${name}` }));
}

function icon(name) {
  return svg("svg", { class: "icon", viewBox: "-.5 -.5 1 1", "aria-hidden": true }, shape(name));
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const signed = (number) => String(number).replace("-", "−");
/** Rounds as Python does, so that a figure reads alike everywhere. `toFixed` alone takes 0.25 up. */
const tenths = (number) => (Math.abs(number) % 1 === 0.25 ? Math.trunc(10 * number) / 10 : number).toFixed(1);
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
