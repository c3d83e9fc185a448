"""A wallet's books. The extension finds the coins, and these modules show them, export them and remember them."""
