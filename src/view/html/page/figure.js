// Saves what is drawn as an SVG file. It lays nothing out: it copies each box and each word from where the browser put it.

import { svg } from "./dom.js";

const MARGIN = 12;
const SIDES = /** @type {const} */ (["Top", "Right", "Bottom", "Left"]);
const pixel = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

/** A colour as slide programs understand it, or nothing if it is clear. @param {string} colour */
function plainColour(colour) {
  if (!pixel) return colour;
  pixel.clearRect(0, 0, 1, 1);
  pixel.fillStyle = colour;
  pixel.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = pixel.getImageData(0, 0, 1, 1).data;
  return alpha === 0 ? "none" : `rgb(${red},${green},${blue})`;
}

/** An element's background and borders. @param {Element} element @param {CSSStyleDeclaration} style */
function copyBox(element, style) {
  const { left, top, right, bottom, width, height } = element.getBoundingClientRect();
  const [fill, corners] = [
    plainColour(style.backgroundColor),
    [
      [left, top],
      [right, top],
      [right, bottom],
      [left, bottom],
    ],
  ];
  const borders = SIDES.flatMap((side, index) => {
    const thickness = Number.parseFloat(style[`border${side}Width`]);
    const line = { d: `M${corners[index]}L${corners[(index + 1) % 4]}`, "stroke-width": thickness };
    const dashes = style[`border${side}Style`] === "dashed" ? "4 3" : "none";
    const stroke = { stroke: plainColour(style[`border${side}Color`]), "stroke-dasharray": dashes };
    return thickness > 0 ? [svg("path", { ...line, ...stroke })] : [];
  });
  return fill === "none" ? borders : [svg("rect", { x: left, y: top, width, height, fill }), ...borders];
}

/** Each line of a text node. @param {Text} node @param {CSSStyleDeclaration} style */
function copyText(node, style) {
  /** @type {{text: string, box: DOMRect}[]} */
  const lines = [];
  const range = new Range();
  for (const { 0: letter, index } of node.data.matchAll(/[^\n]/gu)) {
    range.setStart(node, index);
    range.setEnd(node, index + letter.length);
    const [box, last] = [range.getBoundingClientRect(), lines.at(-1)];
    if (last && Math.abs(last.box.top - box.top) < box.height / 2) last.text += letter;
    else if (box.width > 0) lines.push({ text: letter, box });
  }
  const font = { "font-family": style.fontFamily, "font-size": style.fontSize, "font-weight": style.fontWeight };
  return lines.map(({ text, box }) => {
    const line = svg(
      "text",
      { x: box.left, y: box.top + 0.8 * box.height, fill: plainColour(style.color), ...font },
      text,
    );
    line.setAttributeNS("http://www.w3.org/XML/1998/namespace", "xml:space", "preserve");
    return line;
  });
}

/** @param {Element} element @returns {Element[]} */
function copyElement(element) {
  const style = getComputedStyle(element);
  if (style.display === "none") return [];
  if (element instanceof SVGPathElement) {
    const paint = { fill: style.fill === "none" ? "none" : plainColour(style.color), stroke: plainColour(style.color) };
    const stroke = { "stroke-width": style.strokeWidth, "stroke-dasharray": style.strokeDasharray };
    return [svg("path", { d: element.getAttribute("d") ?? "", ...paint, ...stroke })];
  }
  const inside = [...element.childNodes].flatMap((child) => {
    if (child instanceof Text) return copyText(child, style);
    return child instanceof Element ? copyElement(child) : [];
  });
  return element instanceof HTMLElement ? [...copyBox(element, style), ...inside] : inside;
}

/** @param {Element[]} elements @param {string} title @param {string} name */
export function saveFigure(elements, title, name) {
  const boxes = elements.map((element) => element.getBoundingClientRect());
  const [x, y] = [
    Math.min(...boxes.map((box) => box.left)) - MARGIN,
    Math.min(...boxes.map((box) => box.top)) - MARGIN,
  ];
  const width = Math.ceil(Math.max(...boxes.map((box) => box.right)) + MARGIN - x);
  const height = Math.ceil(Math.max(...boxes.map((box) => box.bottom)) + MARGIN - y);
  const paper = svg("rect", { x, y, width, height, fill: "white" });
  const figure = svg(
    "svg",
    { width, height, viewBox: `${x} ${y} ${width} ${height}`, role: "img" },
    svg("title", {}, title),
    paper,
  );
  for (const shape of elements.flatMap(copyElement)) figure.append(shape);
  const file = new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}
