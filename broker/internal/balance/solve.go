package balance

import (
	"cmp"
	"math"
	"slices"
)

// choice is the brokers that one partition is to pick.
type choice struct {
	topic   string
	had     []int // picking one of these costs nothing, and any other costs 1
	kept    []int // it has these besides, and cannot give them up
	options []int
	wanted  int
	picked  []int

	topicLoad []int // by broker; shared by the topic's partitions
}

func (c *choice) all() []int        { return slices.Concat(c.kept, c.picked) }
func (c *choice) has(b int) bool    { return slices.Contains(c.picked, b) || slices.Contains(c.kept, b) }
func (c *choice) lacked(b int) bool { return !slices.Contains(c.had, b) }

func (c *choice) cost(b int) int {
	if c.lacked(b) {
		return 1
	}
	return 0
}

// solver finds a flow of least cost by successive shortest paths. Each choice
// begins with its own best pick. Load then goes from a fuller broker to an
// emptier one by the cheapest chain of exchanges, so the picks are at all times
// the cheapest that give their loads. A chain gets past what stops a single
// exchange: a rack, or a replica that is there already.
type solver struct {
	brokers []Broker
	racks   []int
	choices []choice
	load    []int
	// ways[from][to][cost+1] counts the choices that can make that exchange.
	ways [][][3]int
}

// solve fills in what each choice picks. Each must have options enough.
func solve(brokers []Broker, racks []int, choices []choice) {
	n := len(brokers)
	s := solver{brokers: brokers, racks: racks, choices: choices, load: make([]int, n), ways: make([][][3]int, n)}
	for b := range n {
		s.ways[b] = make([][3]int, n)
	}
	topicLoads := map[string][]int{}
	for i := range choices {
		c := &choices[i]
		if topicLoads[c.topic] == nil {
			topicLoads[c.topic] = make([]int, n)
		}
		c.topicLoad = topicLoads[c.topic]
		for _, b := range c.kept {
			s.weigh(c, b, 1)
		}
	}
	for i := range choices {
		s.begin(&choices[i])
	}
	for chain := s.nextChain(); chain != nil; chain = s.nextChain() {
		for i := range chain[1:] {
			s.exchange(chain[i], chain[i+1])
		}
	}
}

func (s *solver) weigh(c *choice, b, change int) {
	s.load[b] += change
	c.topicLoad[b] += change
}

// inRack counts the brokers of c that share a rack with b.
func (s *solver) inRack(c *choice, b int) (n int) {
	for _, list := range [][]int{c.kept, c.picked} {
		for _, other := range list {
			if s.racks[other] == s.racks[b] {
				n++
			}
		}
	}
	return n
}

func (s *solver) begin(c *choice) {
	for range c.wanted {
		best := slices.MinFunc(slices.DeleteFunc(slices.Clone(c.options), c.has), func(a, b int) int {
			return cmp.Or(s.inRack(c, a)-s.inRack(c, b), c.cost(a)-c.cost(b),
				c.topicLoad[a]-c.topicLoad[b], s.load[a]-s.load[b], s.brokers[a].Others-s.brokers[b].Others)
		})
		c.picked = append(c.picked, best)
		s.weigh(c, best, 1)
	}
	s.countWays(c, 1)
}

// allows reports whether c can exchange a broker that it has picked for one of
// its options, and lie as evenly across the racks as before.
func (s *solver) allows(c *choice, from, to int) bool {
	return !c.has(to) && (s.racks[from] == s.racks[to] || s.inRack(c, to) < s.inRack(c, from))
}

func (s *solver) countWays(c *choice, change int) {
	for _, from := range c.picked {
		for _, to := range c.options {
			if s.allows(c, from, to) {
				s.ways[from][to][c.cost(to)-c.cost(from)+1] += change
			}
		}
	}
}

// cheapest returns the least that an exchange can cost, if there is one.
func (s *solver) cheapest(from, to int) (cost int, ok bool) {
	i := slices.IndexFunc(s.ways[from][to][:], func(n int) bool { return n > 0 })
	return i - 1, i >= 0
}

// nextChain returns the brokers along a chain of exchanges that makes the loads
// more even, or leaves them as even for less. It returns nil if there is none.
func (s *solver) nextChain() []int {
	fullest := make([]int, len(s.load))
	for b := range fullest {
		fullest[b] = b
	}
	slices.SortStableFunc(fullest, func(a, b int) int { return s.load[b] - s.load[a] })
	for _, from := range fullest {
		distance, previous := s.distances(from)
		for _, to := range slices.Backward(fullest) {
			if gap := s.load[from] - s.load[to]; distance[to] == unreachable || gap < 1 || gap == 1 && distance[to] >= 0 {
				continue
			}
			chain := []int{to}
			for chain[0] != from {
				chain = slices.Insert(chain, 0, previous[chain[0]])
			}
			return chain
		}
	}
	return nil
}

const unreachable = math.MaxInt

// distances is Bellman and Ford's search. Of two chains that cost the same the
// shorter is nearer, and so no exchange on the nearest rules out a later one.
func (s *solver) distances(source int) (distance, previous []int) {
	n := len(s.load)
	distance, previous = slices.Repeat([]int{unreachable}, n), make([]int, n)
	distance[source] = 0
	for changed := true; changed; {
		changed = false
		for from := range n {
			for to := 0; to < n && distance[from] != unreachable; to++ {
				if cost, ok := s.cheapest(from, to); ok && distance[from]+cost*n+1 < distance[to] {
					distance[to], previous[to], changed = distance[from]+cost*n+1, from, true
				}
			}
		}
	}
	return distance, previous
}

// exchange makes the cheapest exchange between two brokers, in the topic that
// is the most uneven between them. It spares a preferred leader if it can, which
// leaves the choice of leaders free to even out each topic too.
func (s *solver) exchange(from, to int) {
	cost, _ := s.cheapest(from, to)
	var best *choice
	highest := math.MinInt
	for i := range s.choices {
		c := &s.choices[i]
		merit := 2 * (c.topicLoad[from] - c.topicLoad[to])
		if c.had[0] != from {
			merit++
		}
		if merit > highest && slices.Contains(c.picked, from) && slices.Contains(c.options, to) &&
			c.cost(to)-c.cost(from) == cost && s.allows(c, from, to) {
			best, highest = c, merit
		}
	}
	s.countWays(best, -1)
	best.picked[slices.Index(best.picked, from)] = to
	s.weigh(best, from, -1)
	s.weigh(best, to, 1)
	s.countWays(best, 1)
}
