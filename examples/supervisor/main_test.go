package main

func Example() {
	main()
	// Output:
	// Models: scripted.
	// Already back from weather: Snow.
	// Approving book {"to":"Oslo"}
	// Your flight is booked. Pack for snow.
}
