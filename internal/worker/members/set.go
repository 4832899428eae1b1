package members

import (
	"hash/maphash"
	"iter"
	"slices"
)

// namesPerPage is the most names that a set's pages have on average.
const namesPerPage = 16

// set is a set of short texts that takes little more memory than they do. A map would take three times as much.
// The zero set is empty.
type set struct {
	pages []page // a name's hash says which has it
	size  int
}

// page is some names back to back, each after its length in two bytes, which hold keyspace.MaxMemberBytes.
type page string

func pageOf(name string) page {
	return page([]byte{byte(len(name) >> 8), byte(len(name))}) + page(name)
}

// all yields each name, and where its length stands.
func (p page) all() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 0; at < len(p); {
			end := at + 2 + int(p[at])<<8 + int(p[at+1])
			if !yield(at, string(p[at+2:end])) {
				return
			}
			at = end
		}
	}
}

// find returns a name's page, and its place there or -1.
func (s *set) find(name string) (*page, int) {
	if s.pages == nil {
		s.pages = make([]page, 1)
	}
	p := &s.pages[maphash.String(seed, name)%uint64(len(s.pages))]
	for at, other := range p.all() {
		if other == name {
			return p, at
		}
	}
	return p, -1
}

func (s *set) has(name string) bool {
	_, at := s.find(name)
	return at >= 0
}

// add takes a name that the set lacks.
func (s *set) add(name string) {
	if s.size >= namesPerPage*len(s.pages) {
		larger := set{pages: make([]page, 2*len(s.pages)+1)}
		for known := range s.all() {
			larger.add(known)
		}
		*s = larger
	}
	p, _ := s.find(name)
	*p += pageOf(name)
	s.size++
}

// remove reports whether the set had the name.
func (s *set) remove(name string) bool {
	p, at := s.find(name)
	if at >= 0 {
		*p = (*p)[:at] + (*p)[at+2+len(name):]
		s.size--
	}
	return at >= 0
}

// all yields the names that the set has now, whatever becomes of it meanwhile.
func (s *set) all() iter.Seq[string] {
	pages := slices.Clone(s.pages)
	return func(yield func(string) bool) {
		for _, p := range pages {
			for _, name := range p.all() {
				if !yield(name) {
					return
				}
			}
		}
	}
}
