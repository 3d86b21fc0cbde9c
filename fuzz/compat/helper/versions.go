package main

// What either side can do about objects of version 2, and about a tag that only one side knows.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

type tagged struct {
	N      int
	Secret string `casement:"-"`
}

func init() {
	command("push-tagged", func([]string) {
		q := must(queue.Open[tagged](seg, "tagged"))
		check(errors.Join(q.TryPush(tagged{1, "secret"}), q.Close()))
	})
	commands["pop-tagged"] = func([]string) string {
		return fmt.Sprintf("%+v", must(must(queue.Open[tagged](seg, "tagged")).TryPop()))
	}

	// Each object's name begins with its kind. It answers how many there are.
	commands["refuse-all"] = func([]string) string {
		objects := must(seg.Stats()).Objects
		for _, o := range objects {
			require(strings.HasPrefix(o.Name, o.Kind) && o.Type == "" && o.Len == 0 && o.Bytes > 0, "Stats has read %+v", o)
			var opening, removing error
			switch o.Kind {
			case "queue":
				_, opening = queue.Open[[]byte](seg, o.Name)
				removing = queue.Remove(seg, o.Name)
			case "list":
				_, opening = list.Open[string, []byte](seg, o.Name)
				removing = list.Remove(seg, o.Name)
			default:
				_, opening = hashmap.Open[string, []byte](seg, o.Name)
				removing = hashmap.Remove(seg, o.Name)
			}
			require(errors.Is(opening, segment.ErrVersion), "opening %s gave %v", o.Name, opening)
			require(errors.Is(removing, segment.ErrVersion), "removing %s gave %v", o.Name, removing)
		}
		return fmt.Sprint(len(objects))
	}
}
