export const $ = (selector, parent = document) => parent.querySelector(selector);

export const element = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Shows a fraction, or with `null` that something is under way. */
export function showProgress(bar, fraction) {
  if (fraction === null) bar.removeAttribute("value");
  else bar.value = fraction;
}

/** The second half of a double click does nothing: it would act twice, or hit the button that took this one's place. */
export function onPress(button, act) {
  button.onclick = ({ detail }) => void (detail > 1 || act());
}

/** Writing the same text again would make a screen reader repeat it. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}
