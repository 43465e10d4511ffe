package main

func Example() {
	main()
	// Output:
	// Models: scripted.
	// user: I need a room for two nights.
	// Approving reserve {"nights":2}
	// hotels: Your room is reserved.
	// user: With breakfast?
	// hotels: Yes, breakfast is included.
}
