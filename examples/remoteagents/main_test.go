package main

func Example() {
	main()
	// Output:
	// Models: scripted.
	//
	// user: Oslo
	// flights: Checking Oslo.
	// hotels: Checking Oslo.
	// approving book_flights {"city":"Oslo"}
	// approving book_hotels {"city":"Oslo"}
	// flights: Booked so far: Oslo.
	// hotels: Booked so far: Oslo.
	// planner: All set.
	//
	// user: Bergen
	// flights: Checking Bergen.
	// hotels: Checking Bergen.
	// approving book_flights {"city":"Bergen"}
	// approving book_hotels {"city":"Bergen"}
	// flights: Booked so far: Oslo and Bergen.
	// hotels: Booked so far: Oslo and Bergen.
	// planner: All set.
}
