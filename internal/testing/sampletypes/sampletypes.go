// Package sampletypes has Go types with every sort of part, for the tests of their encodings and of their JSON.
package sampletypes

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"time"
)

// Padded is pointer-free, and has padding after A and after C.
type Padded struct {
	A int8
	B int64
	C uint16
}

// Record is a basic type that holds Go pointers, and has unexported fields.
type Record struct {
	id    int32
	Name  string
	Blob  []byte
	rows  []Padded
	When  time.Time
	Pairs [2]struct {
		Key string
		N   Padded
	}
	Z complex64
}

// SomeRecord returns a Record that has something in each field.
func SomeRecord() Record {
	r := Record{id: -1, Name: "né", Blob: []byte{0, 255}, rows: []Padded{{1, 2, 3}}, When: time.Unix(1, 5).UTC(), Z: 1 - 2i}
	r.Pairs[1].Key = "k"
	return r
}

// Compound can be a key, and equal Compounds can differ in memory.
type Compound struct {
	A int8
	F [2]float32
	_ int16
	Z complex128
	S string
	U string
	T time.Time
}

// Nest can be nested to any depth, at one byte for each level.
type Nest []Nest

// Tree refers to itself through a slice, a map and a pointer.
type Tree struct {
	Name     string
	Children []Tree
	ByName   map[string]*Tree
}

// SomeTree returns a Tree with a nil pointer, nil maps and an empty map in it.
func SomeTree() Tree {
	return Tree{"a", []Tree{{Name: "b", ByName: map[string]*Tree{}}}, map[string]*Tree{"c": {Name: "d"}, "none": nil}}
}

// Task has the other parts that make a type extended.
type Task struct {
	Tags    []string
	Counts  map[string]int
	Retry   *int
	Peer    netip.AddrPort
	Net     netip.Prefix
	Source  *url.URL
	Set     map[int8]struct{}
	Marks   []struct{}
	Heat    [1]Celsius
	private [][]byte
	Context context.Context `casement:"-"`
}

// SomeTask returns a Task that has something in each field but Context.
func SomeTask() Task {
	return Task{
		Tags: []string{"x", ""}, Counts: map[string]int{"b": 2, "a": 1}, Retry: new(0),
		Peer: netip.MustParseAddrPort("[fe80::1%eth0]:80"), Net: netip.MustParsePrefix("10.0.0.0/8"),
		Source: &url.URL{Scheme: "https", User: url.UserPassword("u", "p"), Host: "example.com", Path: "/a", RawQuery: "b"},
		Set:    map[int8]struct{}{-1: {}}, Marks: make([]struct{}, 2),
		Heat: [1]Celsius{Degrees(5)}, private: [][]byte{{1}, nil},
	}
}

// Celsius can be stored only by its marshalers.
type Celsius struct{ degrees *int8 }

// Degrees returns a Celsius that has a reading.
func Degrees(n int8) Celsius { return Celsius{&n} }

// ErrNoReading is the error of Celsius's marshalers.
var ErrNoReading = errors.New("no reading")

// MarshalBinary fails for the zero value.
func (c Celsius) MarshalBinary() ([]byte, error) {
	if c.degrees == nil {
		return nil, ErrNoReading
	}
	return []byte{byte(*c.degrees)}, nil
}

// UnmarshalBinary spoils its argument, which must therefore be a copy.
func (c *Celsius) UnmarshalBinary(b []byte) error {
	if len(b) != 1 {
		return ErrNoReading
	}
	c.degrees, b[0] = new(int8(b[0])), 0
	return nil
}
