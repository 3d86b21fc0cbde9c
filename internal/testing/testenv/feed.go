package testenv

import "bytes"

// Post is a message of a topic that several publishers share. Seq counts its publisher's
// posts. One whose publisher was killed before it could note so has the same Seq as the next.
type Post struct {
	Publisher int
	Seq       uint64
	Body      []byte
}

// NewPost returns a post whose body follows from its number.
func NewPost(publisher int, seq uint64, size int) Post {
	return Post{publisher, seq, Pattern(seq, size)}
}

// Follower checks what one subscription reads. The zero value is ready.
type Follower struct {
	last   map[int]uint64 // by publisher
	missed uint64         // and not yet seen as a gap
}

// Read panics unless a post is whole and in order, and any gap before it has been reported.
func (f *Follower) Read(p Post, missed int) {
	Require(bytes.Equal(p.Body, Pattern(p.Seq, len(p.Body))), "post %d of publisher %d is torn", p.Seq, p.Publisher)
	if f.last == nil {
		f.last = map[int]uint64{}
	}
	f.missed += uint64(missed)
	if last, known := f.last[p.Publisher]; known && p.Seq != last {
		gap := p.Seq - last - 1
		Require(gap <= f.missed, "publisher %d's post %d came after %d, with %d missed", p.Publisher, p.Seq, last, f.missed)
		f.missed -= gap
	}
	f.last[p.Publisher] = p.Seq
}
