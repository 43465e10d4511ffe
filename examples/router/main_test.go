package main

func Example() {
	main()
	// Output:
	// Models: scripted.
	// billing asks for refund {"euros":80}
	// Paying 40 euros
	// Your refund is on its way.
}
