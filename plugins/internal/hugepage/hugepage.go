// Package hugepage asks for huge pages, which spare a large mapping most of its page faults and TLB misses. See
// [Prefer].
package hugepage
