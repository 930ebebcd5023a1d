"""A second implementation of docs/arithmetic.md in plain integers, written from that page and not from the C++.

Names and formulas follow the page. To keep this an independent test of it, change the page first, and then follow the
page here. From the root of the repository, `python3 -m gates.second PROGRAM` compares a nofloat program with it.
"""
