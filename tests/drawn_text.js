// Measures each piece of text that a document draws, and lists what a reader could not read.
(smallest) => {
  const SLACK = 1; // pixels of rounding
  const problems = [];
  const drawn = []; // [text, the part of its line that is in sight]
  const blame = (what, text) => problems.push(`${what}: ${text.trim().slice(0, 70)}`);
  const printing = matchMedia("print").matches;
  const AXES = [
    { near: "left", far: "right", overflow: "overflowX", scroll: "scrollLeft", size: "Width" },
    { near: "top", far: "bottom", overflow: "overflowY", scroll: "scrollTop", size: "Height" },
  ];

  function pixels(element) {
    const size = parseFloat(getComputedStyle(element).fontSize);
    if (element instanceof SVGGraphicsElement) {
      const { c, d } = element.getScreenCTM();
      return size * Math.hypot(c, d);
    }
    let scale = element.currentCSSZoom ?? 1;
    for (let each = element; each; each = each.parentElement) {
      const style = getComputedStyle(each);
      const { c, d } = new DOMMatrix(style.transform);
      scale *= Math.hypot(c, d) * Math.abs(parseFloat(style.scale.split(" ").at(-1)) || 1);
    }
    return size * scale;
  }

  /** A line's box is taller than its letters, and may harmlessly stick out of a tight row. */
  function letters({ left, right, top, bottom, height }, size) {
    const margin = Math.min(height, size) / 4;
    return { left, right, top: top + margin, bottom: bottom - margin };
  }

  /** The part of a line in sight, or null if no scrolling would bring all of it into sight. */
  function inSight(line, element) {
    const [reach, sight] = [{ ...line }, { ...line }];
    for (let box = element; box; box = box.parentElement) {
      const [style, edge] = [getComputedStyle(box), box.getBoundingClientRect()];
      const root = box === document.documentElement;
      for (const { near, far, overflow, scroll, size } of AXES) {
        const inert = style.display === "inline" && !(box instanceof SVGSVGElement);
        if (!root && (style[overflow] === "visible" || inert)) continue;
        // The page may scroll down, but not sideways; and nothing in a print scrolls.
        const scrolls = root
          ? near === "top" && !(printing && self !== top)
          : /auto|scroll/.test(style[overflow]) && !printing;
        const start = edge[near] - (scrolls && !root ? box[scroll] : 0);
        const shown = root ? box[`client${size}`] : edge[far] - edge[near];
        const length = scrolls ? box[`scroll${size}`] : shown;
        if (reach[near] < start - SLACK || reach[far] > start + length + SLACK) return null;
        if (root) continue;
        if (scrolls) [reach[near], reach[far]] = [edge[near], edge[far]];
        sight[near] = Math.max(sight[near], edge[near]);
        sight[far] = Math.min(sight[far], edge[far]);
      }
    }
    return sight;
  }

  function measure(text, element, lines) {
    if (!lines.length || !element.checkVisibility({ visibilityProperty: true, opacityProperty: true })) return;
    const size = pixels(element);
    if (size < smallest - 0.05) blame(`${size.toFixed(1)} px`, text);
    const sights = lines.map((line) => inSight(letters(line, size), element));
    if (sights.includes(null)) blame("clipped", text);
    else drawn.push(...sights.map((sight) => [text, sight]));
  }

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const range = document.createRange();
    for (const { index, 0: run } of node.data.matchAll(/\S(.*\S)?/g)) { // spaces may hang outside
      range.setStart(node, index);
      range.setEnd(node, index + run.length);
      measure(run, node.parentElement, [...range.getClientRects()].filter((line) => line.width));
    }
  }

  // A closed menu draws its choice itself, on one line.
  const ruler = document.createElement("canvas").getContext("2d");
  for (const menu of document.querySelectorAll("select")) {
    if (!menu.checkVisibility({ opacityProperty: true })) continue;
    const [style, text] = [getComputedStyle(menu), menu.selectedOptions[0]?.text ?? ""];
    ruler.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
    const arrow = style.appearance === "none" ? 0 : 16;
    const room = menu.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight) - arrow;
    if (ruler.measureText(text).width > room + SLACK) blame("clipped", text);
    measure(text, menu, [menu.getBoundingClientRect()]);
  }

  // Matplotlib names its outlines of letters after their font.
  for (const picture of document.querySelectorAll("img, canvas, svg:has([id^=DejaVu])")) {
    if (picture.checkVisibility()) blame("cannot be measured", picture.outerHTML);
  }

  const lines = drawn.filter(([, box]) => box.left < box.right && box.top < box.bottom);
  lines.sort(([, a], [, b]) => a.top - b.top);
  lines.forEach(([text, a], index) => {
    for (let next = index + 1; lines[next]?.[1].top < a.bottom - SLACK; next++) {
      const [other, b] = lines[next];
      const shared = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      if (shared > SLACK) blame(`overlaps "${other.slice(0, 30)}"`, text);
    }
  });
  return [...new Set(problems)];
};
