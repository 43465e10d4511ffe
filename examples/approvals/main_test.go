package main

func Example() {
	main()
	// Output:
	// roll out/review/security in us: true, 3 still open
	// roll out/review/legal in us: true, 2 still open
	// roll out/review/security in eu: true, 1 still open
	// roll out/review/legal in eu: false, 0 still open
	// [eu approved by [security] us approved by [legal security]]
}
