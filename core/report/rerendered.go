package report

// Rerendered is the cause for a reply that came back in a prompt, but not as the model wrote it.
const Rerendered Cause = "rerendered"
