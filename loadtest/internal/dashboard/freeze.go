package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/trace"
)

var errNoHolder = errors.New("no instance was caught between a read and its write; freeze while units are still selling, with some work in each hold")

// freezeHolder stops the next instance that reads the stock, until another has
// sold or a lease has long run out. began is called once the holder is caught.
func (f *fleet) freezeHolder(ctx context.Context, began func(name string)) (story string, err error) {
	hunt, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for hunt.Err() == nil {
		read, err := f.trace.Await(hunt, time.Now(), func(s trace.Step) bool { return s.Event == "read" && s.Stock > 0 })
		if err != nil {
			break
		}
		if story, caught := f.freeze(ctx, read, began); caught {
			return story, nil
		}
	}
	return "", errNoHolder
}

func (f *fleet) freeze(ctx context.Context, read trace.Step, began func(name string)) (story string, caught bool) {
	members := f.list()
	i := slices.IndexFunc(members, func(m member) bool { return m.Name == read.Instance })
	holder := members[i]
	holder.process.Freeze()
	defer holder.process.Thaw()
	// Later than this, the write may be on its way already.
	if time.Since(read.Time).Seconds()*1000 >= holder.WorkMS {
		return "", false
	}
	f.mark(i, frozen)
	defer f.mark(i, serving)
	began(holder.Name)

	ttl, _ := time.ParseDuration(f.Settings["LOCK_TTL"])
	ctx, cancel := context.WithTimeout(ctx, min(ttl+3*time.Second, 30*time.Second))
	defer cancel()
	story = fmt.Sprintf("%s was frozen after it read a stock of %d. ", holder.Name, read.Stock)
	write, err := f.trace.Await(ctx, read.Time, func(s trace.Step) bool { return s.Instance != holder.Name && s.Event == "write" })
	if err != nil {
		return story + "No other instance sold meanwhile.", true
	}
	time.Sleep(time.Until(read.Time.Add(time.Second))) // long enough to see, where nothing waits for a lease
	return story + fmt.Sprintf("%s sold %.1f s later, and %s was let go to write.", write.Instance, write.Time.Sub(read.Time).Seconds(), holder.Name), true
}
