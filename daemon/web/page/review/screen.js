// The two Review screens: a run by task, and a session by turn.

export { RunReviewScreen } from "./of-run.js";
export { SessionReviewScreen } from "./of-session.js";
