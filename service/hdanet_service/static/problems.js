// What went wrong, in the user's words. The server's own messages are written for programmers and operators.

const OUT_OF_ORDER = "The server is out of order for now.";
const WORDS = {
  unreachable: "The server cannot be reached.",
  silent: "The server does not answer.",
  intercepted: "Something else answered in the server's place, such as a login page. Reload this page.",
  broken_upload: "The connection broke each time that this file was sent.",
  unreadable: "The file can no longer be read. It may have been moved or changed. Add it again.",
  unauthorized: "This server needs a key.",
  forbidden: "This key is not allowed to enlarge pictures.",
  foreign_site: "The server is not set up for use under this address. Tell whoever runs it.",
  redis_unavailable: OUT_OF_ORDER,
  incompatible_job: OUT_OF_ORDER,
  store_unavailable: "The server cannot store pictures for now.",
  intake_paused: "The server is paused for maintenance.",
  no_worker: "The server is not ready to enlarge pictures.",
  queue_full: "The server is busy.",
  store_full: "The server is full. Removing finished pictures makes room.",
  upload_stalled: "The upload stalled.",
  missing_image: "The file is empty.",
  job_not_found: "Expired: it is no longer on the server.",
  file_lost: "The server has lost this picture.",
  deadline_exceeded: "It took longer than the server allows. A smaller size may work.",
  out_of_memory: "The server has too little memory for it. A smaller size may work.",
  worker_crashed: "The server crashed on this picture.",
  model_unavailable: "The server no longer has this model.",
  internal_error: "The server met a fault of its own.",
};

/** The other messages tell what is wrong with a file or an option. They keep their figures, and get the form's labels. */
const LABELS = [
  [/\balpha=data\b/g, "Alpha set to Data"],
  [/^(\w+) (?=must|belongs)/, (_, name) => `${name === "dpi" ? "DPI" : `The ${name.replace("output_", "")}`} `],
  [/(?<=[.'] )output_quality\b/g, "The quality"],
];

/** For the server's `{code, detail}`, or one of the page's own codes. */
export const explain = ({ code, detail }) => WORDS[code] ?? LABELS.reduce((text, label) => text.replace(...label), detail);

/** Its message is for the user. One that is `passing` may be over at the next try. */
export class Problem extends Error {
  constructor({ code, detail, passing = false, retryAfter = 0 }) {
    super(explain({ code, detail }));
    Object.assign(this, { code, passing, retryAfter });
  }
}

/** Whether the job, or its result, will never come back. */
export const isLoss = ({ code }) => ["job_not_found", "file_lost"].includes(code);
