package leaves

import "github.com/casement/casement/internal/offptr"

// StageDeletion is how a structure that embeds an ordered map takes an entry out, in a commit of
// its own. It stages the deletion of the entry that the cursor is at, which takes one word and up
// to two blocks of the commit's room. It allocates nothing, and fails if the cell has changed. The
// cursor's hazards must stay until the commit has ended.
func (c *Cursor) StageDeletion(commit *offptr.Commit) (ok bool) {
	left, depth := c.Entries&^(1<<c.entry), c.Word.Depth()
	to := MakeWord(depth, left, c.Word.Block())
	if left == 0 {
		to = emptyWord(commit.Guard(), depth)
	}
	if !offptr.Stage(commit, c.Cell, c.Word, to) {
		return false
	}
	if left == 0 {
		commit.Unlink(c.Word.Block())
	}
	if c.large != 0 {
		commit.Unlink(c.large)
	}
	commit.AddKeys(-1)
	return true
}

// NextKeyInLeaf returns, in place, the short key that follows the cursor's key in its leaf, or nil.
func (c *Cursor) NextKeyInLeaf() []byte {
	later := c.Entries &^ c.Entries.Below(c.entry+1)
	if later == 0 {
		return nil
	}
	return c.Leaf.key(c.Leaf.extent(later.First()))
}
