// When the control that has the focus is hidden, disabled or removed, the nearest one that is left takes it.

const CONTROLS = "button, a[href], input, select, summary, [tabindex='0']";
/** The focused control and its ancestors, as they were when it took the focus. */
let path = [];

const isUsable = (control) => control.getClientRects().length > 0 && !control.matches(":disabled");

addEventListener("focusin", (event) => (path = event.composedPath().filter((node) => node instanceof Element)));
addEventListener("pointerdown", ({ target }) => path[0]?.contains(target) || (path = []));

new MutationObserver(() => {
  const [held, ...ancestors] = path;
  if (!held || isUsable(held) || ![held, document.body].includes(document.activeElement)) return;
  for (const ancestor of ancestors) {
    const heir = [...ancestor.querySelectorAll(CONTROLS)].find(isUsable);
    if (heir) return heir.focus({ preventScroll: true });
  }
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "class", "open"] });
