package main

func Example() {
	main()
	// Output:
	// looking up the price
	// discount: 10 -> 50
	// total: 190 -> 150
	// 10 after 8: step, next []
	// 8 after 4: fork, next [total]
	// 6 after 4: step, next []
	// 4 after 2: step, next [total]
	// 2 after 0: input, next [price]
}
