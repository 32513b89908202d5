// Sorting.

package main

import "sort"

// sortBy sorts a list in place, keeping equals in order, and returns it.
// slices.SortFunc would compile a copy of the algorithm into the binary for each type.
func sortBy[T any](list []T, compare func(a, b T) int) []T {
	sort.SliceStable(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
	return list
}
