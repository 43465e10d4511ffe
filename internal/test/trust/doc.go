// Package trust holds the tests of Fermata's promise under faults: finished work
// never runs again, and an accepted answer is never lost.
//
// By default they are short and seeded. The script "run" in this directory runs
// them at full size, which is FERMATA_TRUST=full, and then fuzzes.
// FERMATA_TRUST_SEED repeats the random choices of an earlier run.
package trust
