package cache_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

func ExampleCache_LoadOrCompute() {
	s, err := segment.InMemory(64 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	pages, err := cache.Open[string, string](s, "pages", 32<<20)
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		page, err := pages.LoadOrCompute(context.Background(), "/index", func(context.Context) (string, time.Duration, error) {
			fmt.Println("rendering")
			return "<h1>Hello</h1>", time.Minute, nil
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(page)
	}
	// Output:
	// rendering
	// <h1>Hello</h1>
	// <h1>Hello</h1>
}

// A counter that expires: a page's first view begins a minute, in which the others are counted.
func ExampleCache_Update() {
	s, err := segment.InMemory(4 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	views, err := cache.Open[string, int](s, "views", 1<<20)
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		n, err := views.Update("/hello", func(n int, left time.Duration, loaded bool) (int, time.Duration, cache.Op) {
			if !loaded {
				left = time.Minute
			}
			return n + 1, left, cache.Set
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("views:", n)
	}
	// Output:
	// views: 1
	// views: 2
	// views: 3
}

// When a user's data changes, all the pages that were made from it must go.
func ExampleCache_DeleteFunc() {
	s, err := segment.InMemory(4 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	pages, err := cache.Open[string, string](s, "pages", 1<<20)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range []string{"/ada/posts", "/ada/profile", "/ben/profile"} {
		if err := pages.Store(path, "<html>", 0); err != nil {
			log.Fatal(err)
		}
	}
	err = pages.DeleteFunc(func(path string) bool { return strings.HasPrefix(path, "/ada/") })
	if err != nil {
		log.Fatal(err)
	}
	err = pages.Range(func(path, _ string) bool {
		fmt.Println(path)
		return true
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: /ben/profile
}

func ExampleCache_SetMaxBytes() {
	s, err := segment.InMemory(16 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	tiles, err := cache.Open[int, []byte](s, "tiles", 8<<20)
	if err != nil {
		log.Fatal(err)
	}
	for i := range 1000 {
		if err := tiles.Store(i, make([]byte, 4000), 0); err != nil {
			log.Fatal(err)
		}
	}
	if err := tiles.SetMaxBytes(1 << 20); err != nil {
		log.Fatal(err)
	}
	stats, err := tiles.Stats()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("within the new bound:", stats.Bytes <= 1<<20)
	// Output: within the new bound: true
}
