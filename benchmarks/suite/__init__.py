"""The ASV suite. ASV imports this folder as a package of its own, so imports within it are relative."""
