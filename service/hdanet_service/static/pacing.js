/** Gives a function that runs tasks in their order, at most `width` at a time. */
export function limiter(width) {
  const waiting = [];
  let running = 0;
  return async (task) => {
    if (running < width) running++;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await task();
    } finally {
      if (waiting.length) waiting.shift()();
      else running--;
    }
  };
}

/** Ends early if the signal is aborted. */
export function sleep(seconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    signal?.addEventListener("abort", wake);
    setTimeout(wake, signal?.aborted ? 0 : seconds * 1000);
  });
}
