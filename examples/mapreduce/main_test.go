package main

func Example() {
	main()
	// Output:
	// thread "survey-1": node "count", sent "a long rest": connection reset
	// kept so far: 7 words
	// 10 words, 2 of them "rest" after 4 fetches
}
