from luckproof.designs.measure_inputs import compared_among as compared_among
from luckproof.designs.measure_inputs import read_by as read_by
from luckproof.designs.measure_inputs import rows_on_replies_of as rows_on_replies_of
from luckproof.designs.measure_inputs import selects_by as selects_by
from luckproof.designs.measure_inputs import shown_to_judges as shown_to_judges
