package team

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type jobFunc func(task, member int)

func (f jobFunc) Do(task, member int) { f(task, member) }

func TestEveryTaskRunsOnceOnAnActiveMember(t *testing.T) {
	for active := 1; active <= 4; active++ {
		team := New(4)
		team.Use(active)
		for round := range 200 {
			runs, members := make([]int, round%23), make([]int, 1+round%23)
			team.Run(len(runs), jobFunc(func(task, member int) { runs[task], members[task] = runs[task]+1, member }))
			require.Equal(t, slices.Repeat([]int{1}, len(runs)), runs)
			require.Less(t, slices.Max(members), active)
		}
		team.Close()
	}
}

func TestSleepingMembersWake(t *testing.T) {
	team := New(3)
	defer team.Close()
	for range 5 {
		time.Sleep(10 * spinTime)
		// No task ends before all have begun, and the caller's ends first.
		var begun sync.WaitGroup
		begun.Add(3)
		seen := make([]bool, 3)
		team.Run(3, jobFunc(func(_, member int) {
			begun.Done()
			begun.Wait()
			time.Sleep(time.Duration(member) * 5 * spinTime)
			seen[member] = true
		}))
		require.Equal(t, []bool{true, true, true}, seen)
	}
}

func TestBorrowedThreadsMayComeLateOrNever(t *testing.T) {
	team := Borrow(4)
	for round := range 300 {
		threads, runs := 1+round%4, make([]int, 50)
		var all sync.WaitGroup
		for member := 1; member < threads; member++ {
			all.Go(func() {
				time.Sleep(time.Duration(round%3) * 20 * time.Microsecond)
				team.Help(member)
			})
		}
		team.Use(threads)
		for range 2 {
			team.Run(len(runs), jobFunc(func(task, _ int) { runs[task]++ }))
		}
		team.Dismiss()
		all.Wait()
		require.Equal(t, slices.Repeat([]int{2}, len(runs)), runs)
	}
}
