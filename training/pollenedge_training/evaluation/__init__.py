"""How well a bundle does on labelled particles."""
