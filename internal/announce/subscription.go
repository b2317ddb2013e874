package announce

import "slices"

// A subscription is one listener's interest in one subject.
type subscription struct {
	listener *listener
	subject  subject
}

// A subscriptionSet has the subscriptions to one topic, mostly in the order in which
// they were made. That is also how their memory lies, so going through thousands
// takes less time than in a map's random order. A nil set is empty.
type subscriptionSet struct {
	list   []subscription
	places map[subscription]int // in the list
}

func (s *subscriptionSet) all() []subscription {
	if s == nil {
		return nil
	}
	return s.list
}

func (s *subscriptionSet) has(sub subscription) bool {
	if s == nil {
		return false
	}
	_, known := s.places[sub]
	return known
}

// add needs a subscription that is not in the set.
func (s *subscriptionSet) add(sub subscription) {
	s.places[sub] = len(s.list)
	s.list = append(s.list, sub)
}

// remove needs a subscription that is in the set. The last one takes its place.
func (s *subscriptionSet) remove(sub subscription) {
	place, last := s.places[sub], len(s.list)-1
	moved := s.list[last]
	s.list[place], s.places[moved] = moved, place
	s.list = slices.Delete(s.list, last, last+1)
	delete(s.places, sub)
}
