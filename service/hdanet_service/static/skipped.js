// The banner that lists a folder's skipped files, each with its reason, until it is dismissed.
import { $, element } from "./dom.js";
import { counted } from "./words.js";

const banner = $("#skipped");
const table = $("tbody", banner);

export function reportSkipped(skipped) {
  for (const { path, reason } of skipped) {
    table.appendChild(element("tr")).append(...[path, reason].map((textContent) => element("td", { textContent })));
  }
  const count = table.rows.length;
  $("summary", banner).textContent = `Skipped ${counted(count, "item")}: see why`;
  banner.hidden = !count;
}

export function clearSkipped() {
  table.replaceChildren();
  reportSkipped([]);
}

$("button", banner).onclick = clearSkipped;
