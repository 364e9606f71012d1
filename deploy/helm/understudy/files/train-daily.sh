# Trains each store once a day, beside a model server whose volume no other pod can mount.
# Arguments: the time of day as HH:MM, the model folder, and each store's settings file.
at=$1 models=$2
shift 2
trap 'exit 0' TERM # The shell is process 1, which would otherwise ignore it.
while :; do
    day=$(date -d "${at%:*} hours ago ${at#*:} minutes ago" +%F)
    for settings; do
        # Noted first, so that a run which gets the container killed is not repeated at once.
        note=$models/.last-training-${settings##*/}
        ! grep -qsx "$day" "$note" || continue
        echo "$day" >"$note"
        nice understudy model train --config "$settings" &
        wait $!
        [ $? != 75 ] || rm "$note" # An outage may be over by the next round.
    done
    sleep 300 &
    wait $!
done
