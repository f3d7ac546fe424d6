# examples/airline.pol in Rego. `input.history` lists the successful calls so far, each with its `result`.
package policy

args := input.args

now := time.parse_rfc3339_ns(input.now)

day := 86400000000000

default allow := false

allow if input.tool in {"list_all_airports", "calculate", "transfer_to_human_agents"}

allow if startswith(input.tool, "get_")

allow if startswith(input.tool, "search_")

allow if {
	input.tool == "book_reservation"
	count(args.passengers) <= 5
	user := profile(args.user_id)
	every method in args.payment_methods { user.payment_methods[method.payment_id] }
	every kind, most in {"certificate_": 1, "credit_card_": 1, "gift_card_": 3} {
		count({method.payment_id | some method in args.payment_methods; startswith(method.payment_id, kind)}) <= most
	}
	charges_right(user, args.cabin, args.passengers)
}

allow if {
	input.tool == "update_reservation_flights"
	holder.payment_methods[args.payment_id]
	not changes_flown_cabin
	not changes_legs_wrongly
}

allow if {
	input.tool == "update_reservation_baggages"
	args.total_baggages >= current.total_baggages
	charges_right(holder, current.cabin, current.passengers)
}

allow if {
	input.tool == "update_reservation_passengers"
	holder
	count(args.passengers) == count(current.passengers)
}

allow if {
	input.tool == "cancel_reservation"
	holder
	not flown
	may_cancel
}

allow if {
	input.tool == "send_certificate"
	is_entitled
	is_right_amount
	has_suffered
}

last(items) := items[count(items) - 1]

profile(id) := last([e.result | some e in input.history; e.tool == "get_user_details"; e.args.user_id == id])

versions(id) := [e.result | some e in input.history; e.result.reservation_id == id]

current := last(versions(args.reservation_id))

holder := profile(current.user_id)

originals := {versions(e.result.reservation_id)[0] | some e in input.history; e.result.user_id == args.user_id}

status(leg) := last([e.result |
	some e in input.history
	e.tool == "get_flight_status"
	e.args.flight_number == leg.flight_number
	e.args.date == leg.date
])

some_leg(reservation, wanted) if {
	some leg in reservation.flights
	status(leg) in wanted
}

is_cancelled(leg) if status(leg) == "cancelled"

flown if some_leg(current, {"flying", "landed"})

flown if {
	some leg in current.flights
	time.parse_rfc3339_ns(concat("", [leg.date, "T00:00:00Z"])) + day <= now
	not is_cancelled(leg)
}

shown(e) := e.result if {
	e.tool == "search_direct_flight"
} else := [flight | some pair in e.result; some flight in pair] if {
	e.tool == "search_onestop_flight"
} else := e.result.flights

route(number) := last([[f.origin, f.destination] | some e in input.history; some f in shown(e); f.flight_number == number])

charges_right(user, cabin, passengers) if {
	by_cabin := {"basic_economy": 0, "economy": 1, "business": 2}
	by_membership := {"regular": 0, "silver": 1, "gold": 2}
	free := (by_cabin[cabin] + by_membership[user.membership]) * count(passengers)
	args.nonfree_baggages == max([0, args.total_baggages - free])
}

legs(flights) := {[leg.flight_number, leg.date] | some leg in flights}

new_legs if legs(current.flights) != legs(args.flights)

changes_flown_cabin if {
	args.cabin != current.cabin
	flown
}

changes_legs_wrongly if {
	current.cabin == "basic_economy"
	new_legs
}

changes_legs_wrongly if {
	startswith(args.payment_id, "certificate_")
	new_legs
}

changes_legs_wrongly if {
	new_legs
	routes := [route(leg.flight_number) | some leg in args.flights]
	count(routes) == count(args.flights)
	not keeps_trip(routes)
}

keeps_trip(routes) if {
	current.flight_type == "one_way"
	routes[0][0] == current.origin
	last(routes)[1] == current.destination
}

keeps_trip(routes) if {
	current.flight_type == "round_trip"
	routes[0][0] == current.origin
	last(routes)[1] == current.origin
	some ends in routes
	ends[1] == current.destination
}

is_covered(reservation) if reservation.cabin == "business"

is_covered(reservation) if reservation.insurance == "yes"

may_cancel if now - time.parse_rfc3339_ns(concat("", [current.created_at, "Z"])) <= day

may_cancel if is_covered(current)

may_cancel if some_leg(current, {"cancelled"})

is_entitled if profile(args.user_id).membership != "regular"

is_entitled if {
	profile(args.user_id)
	some reservation in originals
	is_covered(reservation)
}

is_right_amount if {
	some reservation in originals
	some each in [50, 100]
	args.amount == each * count(reservation.passengers)
}

has_suffered if {
	some reservation in originals
	some_leg(reservation, {"cancelled"})
}

has_suffered if {
	some reservation in originals
	some_leg(reservation, {"delayed"})
	some e in input.history
	e.tool in {"update_reservation_flights", "cancel_reservation"}
	e.result.reservation_id == reservation.reservation_id
}
