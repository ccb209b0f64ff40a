// The banner that says why no picture would be enlarged now. Only the server's own word takes it down.
import { $, setText } from "./dom.js";
import { request } from "./http.js";
import { sleep } from "./pacing.js";

async function trouble() {
  try {
    await request("GET", "readyz", { patience: 10 });
    return "";
  } catch (problem) {
    // A proxy may keep this address to the operator, which says nothing of the server.
    return problem.passing ? `${problem.message} Your pictures will wait.` : "";
  }
}

/** Asks once, and then for as long as there is trouble or `isNeeded()`. */
export async function watchHealth(isNeeded) {
  const banner = $("#trouble");
  for (;;) {
    setText(banner, await trouble());
    do await sleep(3);
    while (!banner.textContent && !isNeeded());
  }
}
