// Small values that outlast a reload. Where the browser forbids storage or has no room, the page works on without it.

export function recall(area, name) {
  try {
    return JSON.parse(window[area].getItem(`hdanet.${name}`));
  } catch {
    return null;
  }
}

export function remember(area, name, value) {
  try {
    if (value === null) window[area].removeItem(`hdanet.${name}`);
    else window[area].setItem(`hdanet.${name}`, JSON.stringify(value));
  } catch {}
}
