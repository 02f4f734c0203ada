// Package sample turns a row of logits into a token, for every native engine. Start at [Sampler.Pick].
//
// Sampling is stateless: a token is a function of the logits, the history and the seed. The draw is Gumbel-max with
// hashed noise, XTC's coin comes from the same hash, and DRY searches the history anew for each token. So a draft token
// is accepted exactly when it equals what would have been sampled anyway. There is no rejection sampling to get wrong,
// and nothing to roll back.
//
// A [Row] need not hold every logit. A model on the CPU lends its whole buffer. One on a GPU sends only its top
// candidates, and [Sampler.PickFrom] fetches the rest only if those cannot decide the result.
package sample
