// One side of the comparison, which holds one image at a time.
import { $, setText } from "./dom.js";
import { imageOf } from "./previews.js";
import { waitingFor } from "./words.js";

const FETCHING = "Fetching the result…";

export class Side {
  /** Undefined until it has loaded, and null if there is none or this browser cannot show it. */
  image = null;
  /** Why there is no image yet: null, or a `text`, with a `progress` while it is being fetched. */
  notice = null;
  #id;
  #stop;
  #element;
  #onChange;

  constructor(element, onChange) {
    [this.#element, this.#onChange] = [element, onChange];
  }

  /** Shows the file that `load(hooks)` gives, or with no source nothing. The same `id` as before is not loaded again. */
  show(source) {
    setText($(".tag", this.#element), source?.tag ?? "");
    if (source?.id === this.#id) return;
    this.#id = source?.id;
    this.#stop?.abort();
    this.#set({ image: source ? undefined : null, notice: source && { text: FETCHING, progress: null } });
    if (source) this.#load(source);
  }

  #set(changes) {
    Object.assign(this, changes);
    if ("image" in changes) $(".sheet", this.#element).replaceChildren(...(this.image ? [this.image] : []));
  }

  async #load({ load, alt }) {
    const { signal } = (this.#stop = new AbortController());
    const change = (changes) => {
      if (signal.aborted) return;
      this.#set(changes);
      this.#onChange();
    };
    try {
      const file = await load({
        signal,
        onBytes: (loaded, total) => change({ notice: { text: FETCHING, progress: loaded / total } }),
        onDelay: (problem) => change({ notice: { text: waitingFor(problem), progress: null } }),
      });
      change({ image: await imageOf(file, alt, signal), notice: null });
    } catch (error) {
      change({ notice: { text: error.message } });
    }
  }
}
