package main

func Example() {
	main()
	// Output:
	// charging 4200 cents with a key of 32 digits
	// emailing receipt-1
	// thread "customer-9": node "checkout": the courier is down
	// parcel to Oslo; 1 order, 1 charge
	// charge done
	// charge reused
	// charge reused
}
