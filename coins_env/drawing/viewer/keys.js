// The keyboard. `actions` holds a function for each key, in lower case if it is a letter.

function listenToKeys(actions) {
  // Space belongs to a control only if Tab led to it; after a click it would repeat that click.
  let tabbed = false;
  const actionOf = (press) => {
    const taken = press.key === " " && tabbed && press.target.matches("button, select, summary, [type=checkbox]");
    const browsers = press.ctrlKey || press.metaKey || press.altKey;
    return !taken && !browsers && (actions[press.key] ?? actions[press.key.toLowerCase()]);
  };
  addEventListener("pointerdown", () => (tabbed = false));
  addEventListener("keydown", (press) => {
    tabbed ||= press.key === "Tab";
    const action = !document.querySelector("main").hidden && actionOf(press);
    if (!action) return;
    press.preventDefault();
    action();
  });
  addEventListener("keyup", (press) => actionOf(press) && press.preventDefault()); // Firefox clicks here
}
