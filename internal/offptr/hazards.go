package offptr

// AppendHazards appends what the domain's guards and the read-only ones protect just now. It is for a
// Pinned hook whose pins can become hazards.
func (d *Domain) AppendHazards(blocks []Ptr[Block]) []Ptr[Block] {
	for _, list := range [...]*GuardList{d.Guards, d.ReadOnly.Guards} {
		for _, r := range list.All(d.Mem) {
			blocks = r.appendProtected(blocks)
		}
	}
	return blocks
}
