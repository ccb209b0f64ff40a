export const $ = (selector, parent = document) => parent.querySelector(selector);

export const element = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Shows a fraction, or with `null` that something is under way. */
export function showProgress(bar, fraction) {
  if (fraction === null) bar.removeAttribute("value");
  else bar.value = fraction;
}
