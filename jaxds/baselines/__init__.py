"""The methods of other papers, one file each."""
