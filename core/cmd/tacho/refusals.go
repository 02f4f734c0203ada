package main

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

// The history keeps this many of a key's refusals at once, and then one in each interval.
const keptRefusals, refusalInterval = 100, 6 * time.Second

// rationRefusals keeps only some of the requests that a key's limits refused. They cost the key nothing, so a loop of them
// would fill the history and push other keys' rows out. The log and the metrics still get them all.
func rationRefusals(keep func(report.Record)) func(report.Record) {
	var rations sync.Map
	return func(r report.Record) {
		if e, ok := errors.AsType[*infer.LimitError](r.Err); ok && !e.Stopped {
			ration, _ := rations.LoadOrStore(r.Key, rate.NewLimiter(rate.Every(refusalInterval), keptRefusals))
			if !ration.(*rate.Limiter).Allow() {
				return
			}
		}
		keep(r)
	}
}
